"""Every HTML page, with its templates."""
