from tests.drivers.conftest import command, project

__all__ = ["command", "project"]
