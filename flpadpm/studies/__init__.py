"""Study approval through PySyft. No part of training imports this package."""
