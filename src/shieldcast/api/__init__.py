"""What `import shieldcast` offers. The command line is a thin layer over these functions."""
