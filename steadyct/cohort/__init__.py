"""Many scans, unattended, on a Dask cluster."""
