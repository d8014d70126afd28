"""What a plan has done, for people and for their spreadsheets. Pure."""
