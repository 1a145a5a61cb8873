//! Redacting a log line by line, as a Job does, with ten times the secrets and ten times the lines.

use std::time::Duration;

use anyhow::{Result, ensure};
use runwarden::lifecycle::Redactor;

use crate::{Row, median, timed};

const ROUNDS: usize = 5;

pub fn measure() -> Result<Vec<Row>> {
    let (small, large) = (cost(30, 5_000)?, cost(300, 50_000)?);
    let ratio = large.as_secs_f64() / small.as_secs_f64();
    let figure = format!("{large:.0?}, {ratio:.1} times the {small:.0?} of a tenth of each");
    let row = Row::new("Redacting 300 secrets from 50,000 lines", figure);
    Ok(vec![row.against("15 times", ratio <= 15.0)])
}

/// It includes indexing the secrets. One line in a hundred holds one.
fn cost(secrets: usize, lines: usize) -> Result<Duration> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = |length| String::from_iter((0..length).map(|_| random.alphanumeric()));
    let secrets = Vec::from_iter((0..secrets).map(|_| word(64)));
    let log = Vec::from_iter((0..lines).map(|number| {
        let value = match number % 100 {
            0 => secrets[number / 100 % secrets.len()].clone(),
            _ => word(64),
        };
        format!("terraform_data.x[{number}] (local-exec): the value is {value}")
    }));
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| {
        timed(|| {
            let redactor = Redactor::new(&secrets);
            log.iter()
                .filter(|line| redactor.redact(line) != **line)
                .count()
        })
    }));
    ensure!(
        rounds.iter().all(|(_, blanked)| *blanked == lines / 100),
        "a secret was missed"
    );
    Ok(median(rounds.into_iter().map(|(time, _)| time).collect()))
}
