"""Writing models and results, and uploading them. The models' own methods call this, so it imports none of them."""
