"""Writing predictions in the forms that spreadsheets, COCO's tools and labelling tools take."""
