//! The keys of `[library]`.

use crate::read::{Name, section};
use crate::{Compression, Partitioner};

section!(LibraryKeys, "[library]" {
    /// The cluster that the program's records go to. The default is the source's, or the only one.
    cluster: Name,
    /// Create a missing topic, with the broker's defaults.
    create_topic: bool = true,
    /// How the partition is chosen, where a message names none.
    partitioner: Partitioner = "key",
    /// The codec of the batches that are written.
    compression: Compression = "lz4",
});
