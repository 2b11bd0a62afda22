//! `reconvoy plan`.

use std::path::PathBuf;

use reconvoy_scenarios::Rehearsal;

use crate::{
    Failure,
    cluster::{WithHelm, answered},
    input, print,
};

#[derive(clap::Args)]
pub(crate) struct Plan {
    /// The ClusterNetwork to try, or - for standard input
    #[arg(short, long)]
    file: PathBuf,
    /// How many runs under faults to make
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(..=10_000_000))]
    seeds: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: WithHelm,
}

impl Plan {
    pub(crate) async fn run(self) -> Result<(), Failure> {
        let (network, end) = input::network(&self.file)?;
        let (client, helm) = self.cluster.connect().await?;
        answered(client.apiserver_version()).await?.ok();
        // It is only rendered, and with the rights of whoever named it.
        let chart = network.spec.cilium.as_ref().and_then(|it| it.helm.as_ref()?.chart.as_ref());
        let helm = chart.iter().fold(helm, |helm, source| helm.allow_charts(source));
        let mut forecast = Rehearsal::copy(&client, &helm, &network).await?.run(self.seeds);
        forecast.warnings.extend(end.warnings);
        print(&if self.json {
            format!("{}\n", serde_json::json!(forecast))
        } else {
            forecast.to_string()
        })?;
        if forecast.passed { Ok(()) } else { Err(Failure::runtime("the rehearsal failed")) }
    }
}
