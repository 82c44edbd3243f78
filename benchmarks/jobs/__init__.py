"""What users do with the included model, measured on text that it never trained on."""
