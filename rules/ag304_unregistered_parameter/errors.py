"""What an optimizer raises when it is given a spent iterator."""

NO_PARAMETERS = "optimizer got an empty parameter list"
