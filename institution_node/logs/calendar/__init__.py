"""What the activity says of the calendar: the export's span and gaps, and each course's runs."""
