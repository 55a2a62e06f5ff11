"""Schema inference: records -> scanner -> census of a unit -> merged census -> proposal."""
