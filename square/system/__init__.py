"""What square needs of the machine: files, the cache's folder, devices, model downloads and notes."""
