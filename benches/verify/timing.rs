//! Contenders take turns in short batches, so that noise hits them alike and a median drops it.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

/// Does its work the given number of times, and says how long that took.
pub(crate) type Contender<'a> = Box<dyn FnMut(u32) -> Duration + 'a>;

const BATCH: Duration = Duration::from_micros(100);
const MIN_ROUNDS: usize = 15;
const TIME_PER_ROW: Duration = Duration::from_millis(300);

pub(crate) fn repeating<'a, T>(mut work: impl FnMut() -> T + 'a) -> Contender<'a> {
    Box::new(move |times| {
        let started = Instant::now();
        for _ in 0..times {
            black_box(&work());
        }
        started.elapsed()
    })
}

/// For work that uses up its input. Making the inputs is not timed.
pub(crate) fn consuming<'a, I>(
    mut make: impl FnMut() -> I + 'a,
    mut work: impl FnMut(I) + 'a,
) -> Contender<'a> {
    Box::new(move |times| {
        let mut inputs: Vec<I> = (0..times).map(|_| make()).collect();
        let started = Instant::now();
        inputs.drain(..).for_each(&mut work);
        started.elapsed()
    })
}

/// Each contender's median, in nanoseconds.
pub(crate) fn race<const N: usize>(mut contenders: [Contender<'_>; N]) -> [f64; N] {
    let batches = contenders.each_mut().map(|contender| {
        let once = (0..5).map(|_| contender(1)).min().unwrap_or(BATCH);
        (BATCH.as_nanos() / once.as_nanos().max(1)).max(1) as u32
    });
    let mut samples = [const { Vec::new() }; N];
    let started = Instant::now();
    while samples[0].len() < MIN_ROUNDS || started.elapsed() < TIME_PER_ROW {
        for ((contender, batch), samples) in contenders.iter_mut().zip(batches).zip(&mut samples) {
            samples.push(contender(batch).as_nanos() as f64 / f64::from(batch));
        }
    }
    samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    })
}

pub(crate) fn time(nanoseconds: f64) -> String {
    match nanoseconds {
        ..1e4 => format!("{nanoseconds:.0} ns"),
        ..1e7 => format!("{:.1} µs", nanoseconds / 1e3),
        _ => format!("{:.1} ms", nanoseconds / 1e6),
    }
}

/// A time, and how many times `base` it is.
pub(crate) fn against(nanoseconds: f64, base: f64) -> String {
    format!("{} ({:.2}x)", time(nanoseconds), nanoseconds / base)
}

pub(crate) fn heading(columns: &[&str]) {
    println!(
        "| {} |\n|{}",
        columns.join(" | "),
        " --- |".repeat(columns.len())
    );
}

pub(crate) fn row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}
