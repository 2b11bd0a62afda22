//! `reconvoy init`.

use reconvoy_reconcilers::admin;

use crate::{
    Failure,
    cluster::{WithHelm, answered},
    print,
};

#[derive(clap::Args)]
pub(crate) struct Init {
    /// Where Cilium's chart comes from, if not from its makers: a mirror, a file or a folder
    #[arg(long, value_name = "SOURCE")]
    chart: Option<String>,
    #[command(flatten)]
    cluster: WithHelm,
}

impl Init {
    pub(crate) async fn run(self) -> Result<(), Failure> {
        let (client, helm) = self.cluster.connect().await?;
        answered(client.apiserver_version()).await?.ok();
        let helm = self.chart.iter().fold(helm, |helm, source| helm.allow_charts(source));
        let found = admin::describe(&client, &helm, self.chart.as_deref()).await?;
        let notes: String = found.notes.iter().map(|it| comment(it)).collect();
        print(&(notes + &serde_saphyr::to_string(&found.manifest).map_err(Failure::runtime)?))
    }
}

/// A note may quote a key, and a line break in that would end the comment.
fn comment(note: &str) -> String {
    let is_break = |it: char| it.is_control() || matches!(it, '\u{2028}' | '\u{2029}');
    format!("# {}\n", note.replace(is_break, " "))
}

#[test]
fn a_key_with_a_line_break_stays_in_its_comment() {
    for end in ["\n", "\r", "\u{85}", "\u{2028}"] {
        assert_eq!(comment(&format!("values.a{end}kind: Pod")), "# values.a kind: Pod\n");
    }
}
