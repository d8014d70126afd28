"""The process that hosts workflows and activities and serves exported disks."""
