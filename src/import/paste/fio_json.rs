//! fio's JSON.

use serde_json::Value;

use super::fio::{Job, Side};
use super::{Found, MOST_RUNS};
use crate::report::{Latency, Micros, tidy};

pub fn find(text: &str) -> Vec<Found> {
    let (mut found, mut end) = (Vec::new(), 0);
    for (mark, _) in text.match_indices("\"fio version\"").take(MOST_RUNS) {
        let Some(at) = text.get(end..mark).and_then(opening_brace).map(|at| end + at) else {
            end = end.max(mark);
            continue;
        };
        let mut stream = serde_json::Deserializer::from_str(&text[at..]).into_iter::<Value>();
        match stream.next() {
            Some(Ok(output)) => {
                let jobs = ["jobs", "client_stats"]
                    .iter()
                    .filter_map(|key| output[key].as_array())
                    .flatten();
                found.extend(jobs.map(|it| Ok(job(it, &output, at).into_run())));
                end = at + stream.byte_offset();
            }
            Some(Err(error)) => {
                let how =
                    if error.is_eof() { "cut off".into() } else { format!("damaged ({error})") };
                found.push(Err(format!("fio's JSON is {how}; ask for it again, as an attachment")));
                break;
            }
            None => break,
        }
    }
    found
}

/// The brace that is still open at the end: once keys are sorted, others come first.
fn opening_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().rposition(|byte| {
        depth += i64::from(byte == b'}') - i64::from(byte == b'{');
        depth < 0
    })
}

/// `name` is `lat` or `clat`; fio 2 gave microseconds, and later ones nanoseconds.
fn latency(side: &Value, name: &str) -> Latency {
    let in_nanos = &side[format!("{name}_ns")];
    let (figures, unit) = if in_nanos.is_object() { (in_nanos, 1e-3) } else { (&side[name], 1.0) };
    let micros =
        |value: &Value| value.as_f64().filter(|&it| it > 0.0).map(|it| Micros(tidy(it * unit)));
    let rank = |rank: &str| {
        let mut table = figures["percentile"].as_object().into_iter().flatten();
        table
            .find(|(key, _)| key.parse::<f64>().ok() == rank.parse().ok())
            .and_then(|(_, value)| micros(value))
    };
    Latency {
        mean: micros(&figures["mean"]),
        p50: rank("50"),
        p99: rank("99"),
        p999: rank("99.9"),
        max: micros(&figures["max"]),
    }
}

fn side(side: &Value) -> Side {
    let (whole, completion) = (latency(side, "lat"), latency(side, "clat"));
    let positive = |key: &str| side[key].as_f64().filter(|&it| it > 0.0);
    let ranked = if whole.p50.is_some() { &whole } else { &completion };
    Side {
        ops_per_s: positive("iops"),
        bytes_per_s: positive("bw_bytes").or_else(|| Some(positive("bw")? * 1024.0)),
        latency: Latency { mean: whole.mean, max: whole.max, ..*ranked },
    }
}

fn job(job: &Value, output: &Value, at: usize) -> Job {
    let jobs =
        job["job options"]["numjobs"].as_str().or(output["global options"]["numjobs"].as_str());
    Job {
        at,
        jobs: jobs.and_then(|it| it.parse().ok()).unwrap_or(1),
        has_failed: job["error"].as_i64().is_some_and(|error| error != 0),
        writes: job["write"]["total_ios"].as_f64().map(|count| count as u64),
        read: side(&job["read"]),
        write: side(&job["write"]),
        sync: latency(&job["sync"], "lat"),
    }
}
