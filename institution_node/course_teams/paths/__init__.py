"""Learning paths: the routes that learners take through a course, set against dropout."""
