//! The crate `graphile_worker`, with its local queue and batched completions on.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, WorkerContext, WorkerOptions,
};
use sqlx::PgPool;

use crate::drain::{Backlog, Countdown, HANDLERS};

#[derive(Clone, serde::Deserialize, serde::Serialize)]
struct Webhook {
    body: String,
}

impl TaskHandler for Webhook {
    const IDENTIFIER: &'static str = "webhook";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        context.get_ext::<Arc<Countdown>>().unwrap().tick();
    }
}

/// Fills a backlog through `near`, and drains `jobs` of it through `far`. Returns jobs a second.
pub(crate) async fn drain(
    [near, far]: [&str; 2],
    local_queue: usize,
    backlog: Backlog,
    jobs: usize,
) -> f64 {
    let pool = PgPool::connect(near).await.unwrap();
    let run = async |sql| sqlx::raw_sql(sql).execute(&pool).await.unwrap();
    run("DROP SCHEMA IF EXISTS graphile_worker CASCADE").await;
    let options = |pool| {
        WorkerOptions::default()
            .pg_pool(pool)
            .listen_os_shutdown_signals(false)
            .define_job::<Webhook>()
    };
    let utils = options(pool.clone()).init().await.unwrap().create_utils();
    let job = Webhook {
        body: "x".repeat(1024),
    };
    // A named queue is its order key.
    let specs: Vec<_> = (0..backlog.len)
        .map(|number| JobSpec {
            queue_name: backlog.keys.map(|keys| (number % keys).to_string()),
            ..JobSpec::default()
        })
        .collect();
    for specs in specs.chunks(1000) {
        let jobs: Vec<_> = specs.iter().map(|spec| (job.clone(), spec)).collect();
        utils.add_jobs(&jobs).await.unwrap();
    }
    run("VACUUM ANALYZE").await;

    let countdown = Countdown::new(jobs);
    let worker = options(PgPool::connect(far).await.unwrap())
        .concurrency(HANDLERS)
        .local_queue(LocalQueueConfig::default().with_size(local_queue))
        .complete_job_batch_delay(Duration::from_millis(5))
        .add_extension(countdown.clone())
        .shutdown_signal(countdown.clone().ended())
        .init()
        .await
        .unwrap();
    let started = Instant::now();
    worker.run().await.unwrap();
    countdown.rate_since(started)
}
