//! Feeds arbitrary text to the readers of pastes and of saved reports. The
//! binary has no library, so their modules are compiled in here.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../src/import/paste/mod.rs"]
mod paste;
#[path = "../../src/report/mod.rs"]
mod report;

const MOST_TARGETS: usize = 2000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(report) = paste::parse(&text) {
        // Whatever was read can be saved and opened again.
        let json = serde_json::to_string(&report).unwrap();
        serde_json::from_str::<report::Report>(&json).unwrap();
    }
    if let Ok(histogram) = serde_json::from_value::<report::Histogram>(text.as_ref().into()) {
        histogram.decode().map(|it| it.value_at_quantile(0.99)).ok();
    }
});
