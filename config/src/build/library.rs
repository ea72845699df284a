//! `[library]`: the direct route that takes what a program sends through the engine's API.

use super::Clusters;
use super::listeners::Direct;
use crate::keys::FileKeys;
use crate::read::Reader;
use crate::{OnError, Route};

/// The name of that route.
pub const LIBRARY_ROUTE: &str = "library";

pub fn direct(file: &FileKeys, clusters: &Clusters, default: Option<usize>, reader: &mut Reader) -> Option<Direct> {
    let keys = file.library.get()?;
    Some(Direct {
        name: LIBRARY_ROUTE,
        cluster: clusters.named_or(&keys.cluster, default, reader),
        create_topic: keys.create_topic.value.unwrap_or_default(),
        // The sender hears that its record is bad, so that needs no dead letter.
        on_error: OnError::Skip,
        is_unacknowledged: false,
    })
}

/// Gives the route the settings that other direct routes lack.
pub fn adjust(file: &FileKeys, routes: &mut [Route]) -> Option<()> {
    let (keys, route) = (file.library.get()?, routes.iter_mut().rfind(|route| route.name == LIBRARY_ROUTE)?);
    // Every name comes from the program, so one that middleware gives is trusted as much.
    route.is_create_topic_given = true;
    route.partitioner = keys.partitioner.value?;
    route.compression = keys.compression.value?;
    Some(())
}
