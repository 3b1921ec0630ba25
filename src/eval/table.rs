//! A report as text for a person.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{CaseResult, Comparison, EvalReport, Score, Trial, TrialStatus};
use crate::text::{printable, shorten};

const LONGEST_REASON: usize = 300;

/// The start of `text`, on one line that cannot drive a terminal.
pub(super) fn one_line(text: &str, bytes: usize) -> String {
    shorten(&printable(text).split_whitespace().join(" "), bytes).into_owned()
}

fn write_columns(f: &mut Formatter<'_>, rows: &[Vec<String>]) -> fmt::Result {
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let widths = (0..rows.first().map_or(0, Vec::len)).map(width).collect_vec();
    rows.iter().try_for_each(|row| {
        let line = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).join("  ");
        writeln!(f, "{}", line.trim_end())
    })
}

fn percent(rate: Option<&f64>) -> String {
    rate.map_or("-".to_owned(), |rate| format!("{:.0}%", rate * 100.0))
}

impl EvalReport {
    fn scores(&self) -> impl Iterator<Item = &Score> {
        self.agents.iter().chain(&self.baseline)
    }

    /// For each case and agent, the first trial of each kind that did not pass.
    fn write_failures(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (case, score) in self.cases.iter().cartesian_product(&self.agents) {
            for status in [TrialStatus::Failed, TrialStatus::Error] {
                let mut trials = case.trials_of(&score.agent, &score.eval).filter(|trial| trial.status == status);
                let Some(Trial { agent, reasons, answer, session, .. }) = trials.next() else { continue };
                let times = Some(1 + trials.count()).filter(|times| *times > 1);
                let times = times.map(|times| format!(" ({times} times)")).unwrap_or_default();
                writeln!(f, "{status}: {agent} on case {}, {}{times}", case.number, case.name)?;
                reasons.iter().try_for_each(|reason| writeln!(f, "  {}", one_line(reason, LONGEST_REASON)))?;
                answer.iter().try_for_each(|answer| writeln!(f, "  answer: {}", one_line(answer, LONGEST_REASON)))?;
                writeln!(f, "  session: {session}\n")?;
            }
        }
        Ok(())
    }

    /// The cases on which the agents differ.
    fn write_differences(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let tallies =
            |case: &CaseResult| self.scores().map(|score| case.tally(&score.agent, &score.eval)).collect_vec();
        let differs = |case: &&CaseResult| !self.scores().filter_map(|score| case.rate(score)).all_equal();
        let row = |case: &CaseResult| {
            let cells = tallies(case).into_iter().map(|(passed, graded)| format!("{passed}/{graded}"));
            cells.chain([format!("{}. {}", case.number, case.name)]).collect_vec()
        };
        let titles = self.scores().map(|score| self.label(score)).chain(["CASE".to_owned()]).collect_vec();
        let rows = [titles].into_iter().chain(self.cases.iter().filter(differs).map(row)).collect_vec();
        if rows.len() > 1 { write_columns(f, &rows).and_then(|()| writeln!(f)) } else { Ok(()) }
    }

    fn write_scores(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let k = self.agents.iter().map(|score| score.pass_k.len()).min().filter(|k| *k > 1);
        let has_errors = self.scores().any(|score| score.errors > 0);
        let has_gaps = self.scores().any(|score| score.not_run > 0);
        let cells = |score: &Score| {
            let interval = score.interval.map(|[low, high]| format!("{:.0}-{:.0}%", low * 100.0, high * 100.0));
            let seconds = score.seconds / (score.trials - score.not_run).max(1) as f64;
            let all = [
                Some(("AGENT".to_owned(), self.label(score))),
                Some(("PASSED".to_owned(), format!("{}/{}", score.passed, score.passed + score.failed))),
                Some(("RATE".to_owned(), percent(score.pass_rate.as_ref()))),
                Some(("95% INTERVAL".to_owned(), interval.unwrap_or("-".to_owned()))),
                k.map(|k| (format!("PASS^{k}"), percent(score.pass_k.get(k - 1)))),
                has_errors.then(|| ("ERRORS".to_owned(), score.errors.to_string())),
                has_gaps.then(|| ("NOT RUN".to_owned(), score.not_run.to_string())),
                Some(("TOKENS".to_owned(), score.usage.total_tokens.to_string())),
                Some(("COST".to_owned(), score.usage.cost.map_or("unknown".to_owned(), |cost| cost.to_string()))),
                Some(("MEAN TIME".to_owned(), format!("{seconds:.1}s"))),
            ];
            all.into_iter().flatten().unzip()
        };
        let (titles, rows): (Vec<Vec<String>>, Vec<Vec<String>>) = self.scores().map(cells).unzip();
        write_columns(f, &titles.into_iter().take(1).chain(rows).collect_vec())
    }
}

impl Display for EvalReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_failures(f)?;
        self.write_differences(f)?;
        self.write_scores(f)?;
        for score in self.scores().filter(|score| score.unjudged > 0) {
            let (agent, count) = (self.label(score), score.unjudged);
            writeln!(f, "\n{agent} has no rate until all its trials are judged ({count} to go). Run the eval again.")?;
        }
        self.comparisons.iter().try_for_each(|comparison| writeln!(f, "\n{comparison}"))
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { agent, against, left_out, paired } = self;
        let [points, low, high] = [paired.difference, paired.interval[0], paired.interval[1]].map(|rate| rate * 100.0);
        let p = if paired.p_value < 0.001 { "p < 0.001".to_owned() } else { format!("p = {:.3}", paired.p_value) };
        let verdict = match paired.may_be_chance {
            true if paired.better + paired.worse == 0 => "These cases show no difference".to_owned(),
            true if low <= 0.0 && high >= 0.0 => {
                "The difference may be chance, since the interval includes zero".into()
            }
            true => format!("The difference may be chance, since too few cases agree ({p})"),
            false => format!("The difference is unlikely to be chance ({p})"),
        };
        writeln!(f, "{agent} against {against}: {points:+.0} points (95% interval {low:+.0} to {high:+.0}).")?;
        let (better, worse, cases) = (paired.better, paired.worse, paired.cases);
        let others = if *left_out > 0 { format!(" ({left_out} more were not graded for both)") } else { String::new() };
        write!(f, "It did better on {better} and worse on {worse} of {cases} cases{others}.\n{verdict}.")
    }
}
