//! Installs a world's operator, from today's chart or from an earlier release's.

use std::path::Path;

use super::World;
use crate::operator::Launch;
use crate::{chart, earlier};

/// What stays the same through an upgrade.
pub(super) struct Installation {
    /// The arguments of `--set`.
    pub values: Vec<String>,
    pub omitted_flags: Vec<&'static str>,
    pub overrides: Launch,
    pub is_private: bool,
}

impl Installation {
    /// Applies today's chart, and says how to start today's operator.
    pub fn of_today(&self, world: &World) -> Launch {
        self.apply(world, &chart::folder(), &[])
    }

    /// The same for the earlier release, whose Jobs also get its own runner.
    pub fn of_earlier_release(&self, world: &World) -> anyhow::Result<Launch> {
        let image = format!("image.repository={}", earlier::IMAGE);
        let mut launch = self.apply(world, &earlier::chart()?, &[&image]);
        launch.program = vec![earlier::binary()?.display().to_string()];
        Ok(launch)
    }

    fn apply(&self, world: &World, chart: &Path, more_values: &[&str]) -> Launch {
        let mut values = Vec::from_iter(self.values.iter().map(String::as_str));
        values.extend(more_values);
        let mut launch = Launch::install(
            chart,
            &world.platform,
            &values,
            &world.hcp.address(),
            &world.scope,
            self.is_private,
        );
        if let Some(proxy) = &world.proxy {
            launch = launch.through(proxy, &world.cluster, &world.scope);
        }
        for name in &self.omitted_flags {
            launch.remove_flag(name);
        }
        launch.overridden_by(self.overrides.clone())
    }
}
