"""From images to visits: the worklist's rules, free of SQL."""
