"""OpenStack as a source of imports, through openstacksdk."""
