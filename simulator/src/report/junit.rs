//! JUnit XML, which CI systems display.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Report;

impl Report {
    /// A JUnit document with one test case per report.
    pub fn junit(reports: &[Self]) -> String {
        let (mut document, mut suite) =
            (quick_junit::Report::new("reconvoy"), TestSuite::new("reconvoy"));
        suite.add_test_cases(reports.iter().map(Self::test_case));
        document.add_test_suite(suite).to_string().unwrap_or_default()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn junit_of_an_unfinished_search() -> String {
        let (mut status, mut suite) =
            (TestCaseStatus::non_success(NonSuccessKind::Error), TestSuite::new("reconvoy"));
        status.set_message("the search has not finished");
        suite.add_test_case(TestCase::new("search", status));
        quick_junit::Report::new("reconvoy").add_test_suite(suite).to_string().unwrap_or_default()
    }

    fn test_case(&self) -> TestCase {
        let mut status = TestCaseStatus::success();
        if let Some(failure) = self.failures.first() {
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status
                .set_type(&failure.violation.invariant)
                .set_message(failure.violation.to_string())
                .set_description(self.to_string());
        }
        let mut case = TestCase::new(&self.scenario, status);
        case.set_classname("reconvoy").set_time(self.wall_time);
        case
    }
}
