//! Reads the releases of all destinations, for the commands that can also do without them.

use super::packaged;
use super::project::Project;
use crate::lifecycle::published::{DestinationReleases, PublishedReleases};
use crate::publish::manage::status;
use crate::store::destination::Destination;
use crate::sys::progress;

/// Reads the destinations that the matrix names. One that cannot be read is left out, with a warning.
pub fn read(project: &Project) -> PublishedReleases<'_> {
    let mut destinations = Vec::new();
    for settings in &project.plan.settings.destinations {
        if packaged::check_reachable(settings, project.options.network).is_err() {
            continue;
        }
        let read = || -> anyhow::Result<DestinationReleases<'_>> {
            let destination = Destination::new(&project.plan, &project.out, &settings.name)?;
            Ok(DestinationReleases { releases: status::releases(&destination, &project.out)?, destination })
        };
        match read() {
            Ok(found) => destinations.push(found),
            Err(error) => progress::warn(format!("the releases at {} are left out: {error:#}", settings.name)),
        }
    }
    PublishedReleases { destinations }
}
