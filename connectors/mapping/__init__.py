"""Maps, which make events of any table's rows. Polars is loaded only once there is a map."""
