"""Who a party is, and whom it talks to: keys, the membership folder and mutual TLS."""
