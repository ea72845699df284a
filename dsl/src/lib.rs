//! Weir's rule language, and the JSON scanner and splicer that it runs on. It knows nothing of Kafka or I/O.
