"""From risks to a list that a tutor can act on: whom to contact, why, and what to say."""
