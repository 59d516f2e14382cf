"""What an optimizer raises when a module has registered nothing."""

NO_PARAMETERS = "optimizer got an empty parameter list"
