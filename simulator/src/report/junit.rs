//! JUnit XML, which CI systems display.

use super::{Report, escape};

impl Report {
    /// A JUnit document with one test case per report.
    pub fn junit(reports: &[Self]) -> String {
        let case = |report: &Self| {
            let failure = report.failures.first().map(|failure| {
                let (kind, message) =
                    (escape(&failure.violation.invariant), escape(&failure.violation.to_string()));
                format!(
                    r#"<failure type="{kind}" message="{message}">{}</failure>"#,
                    escape(&report.to_string())
                )
            });
            format!(
                "  <testcase classname=\"reconvoy\" name=\"{}\" time=\"{:.3}\">{}</testcase>\n",
                escape(&report.scenario),
                report.wall_time.as_secs_f64(),
                failure.unwrap_or_default(),
            )
        };
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <testsuites><testsuite name=\"reconvoy\" tests=\"{}\" failures=\"{}\">\n{}</testsuite></testsuites>\n",
            reports.len(),
            reports.iter().filter(|report| !report.passed()).count(),
            reports.iter().map(case).collect::<String>(),
        )
    }
}
