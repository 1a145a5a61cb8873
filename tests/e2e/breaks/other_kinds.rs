//! The lifecycles of a Module, an AgentPool, an AgentToken and a RunsCollector.

use runwarden_tests::prelude::*;
use runwarden_tests::{agent_token, runs_collector};

use super::case::Lifecycle;
use super::delete;
use crate::agents::with_agents;
use crate::common::*;
use crate::modules::{applied, destroying, vacant};

pub static MODULES: [Lifecycle; 2] = [
    Lifecycle {
        name: "module/create",
        given: |world| {
            vacant(world);
            Ok(())
        },
        play: |world, _| {
            world.apply(destroying());
            Ok(())
        },
        ends: || json!({"object": {"ready": true}, "runs": ["apply: applied"], "resourcesOfLiving": [3]}),
    },
    Lifecycle {
        name: "module/destroy",
        given: |world| {
            vacant(world);
            applied(world, destroying());
            Ok(())
        },
        play: delete,
        ends: || json!({"object": "gone", "made": [], "runs": ["apply: applied", "destroy: applied"], "resourcesOfLiving": [0]}),
    },
];

pub static AGENTS: [Lifecycle; 8] = [
    Lifecycle {
        name: "agentpool/create",
        given: |_| Ok(()),
        play: |world, _| {
            world.apply(pool());
            Ok(())
        },
        ends: || json!({"object": {"ready": true}, "pools": 1, "tokens": ["agents"], "inStep": true, "revision": "1"}),
    },
    Lifecycle {
        name: "agentpool/rotate",
        given: given_pool,
        play: |_, demo| {
            demo.patch_spec(json!({"agentTokens": [{"name": "next"}]}));
            Ok(())
        },
        ends: || json!({"object": {"ready": true}, "tokens": ["next"], "inStep": true, "revision": "2"}),
    },
    Lifecycle {
        name: "agentpool/destroy",
        given: given_pool,
        play: delete,
        ends: || json!({"object": "gone", "made": [], "pools": 0, "tokens": [], "revision": null}),
    },
    Lifecycle {
        name: "agenttoken/create",
        given: existing_pool,
        play: |world, _| {
            world.apply(tokens("destroy"));
            Ok(())
        },
        ends: || json!({"object": {"ready": true}, "tokens": ["a", "b"], "inStep": true}),
    },
    Lifecycle {
        name: "agenttoken/refill",
        given: |world| given_tokens(world, "destroy"),
        play: |world, _| {
            world.object("Secret", "demo").delete();
            Ok(())
        },
        ends: || json!({"object": {"ready": true}, "tokens": ["a", "b"], "inStep": true}),
    },
    Lifecycle {
        name: "agenttoken/retain",
        given: |world| given_tokens(world, "retain"),
        play: delete,
        ends: || json!({"object": "gone", "made": [], "tokens": ["a", "b"], "inStep": true}),
    },
    Lifecycle {
        name: "agenttoken/destroy",
        given: |world| given_tokens(world, "destroy"),
        play: delete,
        ends: || json!({"object": "gone", "made": [], "tokens": [], "inStep": true}),
    },
    Lifecycle {
        name: "runscollector/create",
        given: existing_pool,
        play: |world, _| {
            world.apply(runs_collector("demo", "pool"));
            Ok(())
        },
        ends: || json!({"object": {"ready": true}, "pools": 1, "tokens": []}),
    },
];

fn pool() -> Json {
    with_agents(json!({"deletionPolicy": "destroy"}))
}

fn given_pool(world: &World) -> Result<()> {
    ready(world, pool());
    Ok(())
}

fn existing_pool(world: &World) -> Result<()> {
    world.hcp.add_agent_pool("pool");
    Ok(())
}

fn tokens(deletion_policy: &str) -> Json {
    let fields =
        json!({"agentTokens": [{"name": "a"}, {"name": "b"}], "deletionPolicy": deletion_policy});
    agent_token("demo", "pool").with_spec(fields)
}

fn given_tokens(world: &World, deletion_policy: &str) -> Result<()> {
    existing_pool(world)?;
    ready(world, tokens(deletion_policy));
    Ok(())
}
