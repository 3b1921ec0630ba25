//! A report as JUnit XML, for CI.

use super::{CaseResult, EvalReport, Score, Trial, TrialStatus};
use crate::text::printable;

/// XML has no way to write control characters, or these two.
fn escaped(text: &str) -> String {
    quick_xml::escape::escape(printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

impl EvalReport {
    /// JUnit XML with a suite for each agent and a test for each trial. The baseline is left out.
    pub fn junit(&self) -> String {
        let suites: String = self.agents.iter().map(|score| self.suite(score)).collect();
        let name = escaped(&self.name);
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{name}\">\n{suites}</testsuites>\n")
    }

    fn suite(&self, Score { agent, eval, trials, failed, errors, not_run, seconds, .. }: &Score) -> String {
        let tests = self.cases.iter().flat_map(|case| case.trials_of(agent, eval).map(move |trial| test(case, trial)));
        format!(
            "  <testsuite name=\"{}\" tests=\"{trials}\" failures=\"{failed}\" errors=\"{errors}\" \
             skipped=\"{not_run}\" time=\"{seconds:.3}\">\n{}  </testsuite>\n",
            escaped(agent),
            tests.collect::<String>()
        )
    }
}

fn test(case: &CaseResult, trial: &Trial) -> String {
    let (why, answer) = (escaped(&trial.reasons.join("; ")), escaped(trial.answer.as_deref().unwrap_or_default()));
    let trace = trial.trace_id.map(|trace| format!("\ntrace: {trace}")).unwrap_or_default();
    let details = format!("{why}\nanswer: {answer}\nsession: {}{trace}", escaped(trial.session.as_str()));
    let body = match trial.status {
        TrialStatus::Passed => String::new(),
        TrialStatus::Failed => format!("<failure message=\"{why}\">{details}</failure>"),
        TrialStatus::Error => format!("<error message=\"{why}\">{details}</error>"),
        TrialStatus::NotRun => format!("<skipped message=\"{why}\"/>"),
    };
    let (agent, name) = (escaped(&trial.agent), escaped(&format!("{}. {} #{}", case.number, case.name, trial.repeat)));
    format!("    <testcase classname=\"{agent}\" name=\"{name}\" time=\"{:.3}\">{body}</testcase>\n", trial.seconds)
}
