//! The statistics against the values of SciPy 1.17.1. Each test says how its values were made.

use std::collections::HashMap;

use greenroom::Agent;
use greenroom::eval::stats::{PairedDifference, pass_k, wilson_interval};
use greenroom::eval::{Case, Eval};
use greenroom::model::{Reply, ScriptedModel};
use parking_lot::Mutex;

use crate::fixtures::{in_order, spawn};

#[track_caller]
fn assert_close(ours: &[f64], theirs: &[f64]) {
    let is_close = ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-10);
    assert!(is_close, "{ours:?} is not {theirs:?}");
}

/// `stats.binomtest(passed, cases).proportion_ci(method="wilson")`
#[test]
fn the_interval_of_a_rate_is_scipys() {
    for (passed, cases, expected) in [
        (0, 5, [0.0, 0.43448246478317476]),
        (7, 20, [0.1811918241010821, 0.5671457233147637]),
        (20, 20, [0.8388748419471808, 1.0]),
        (1, 1, [0.20654931437723745, 1.0]),
        (613, 1000, [0.5824343266729659, 0.6427008259092986]),
    ] {
        assert_close(&wilson_interval(f64::from(passed) / cases as f64, cases), &expected);
    }
}

/// `stats.hypergeom.pmf(k, trials, passed, k)`
#[test]
fn pass_k_is_scipys() {
    let ours = [(3, 5, 1), (3, 5, 2), (3, 5, 4), (8, 10, 3), (900, 1000, 40)];
    let ours = ours.map(|(passed, trials, k)| pass_k(passed, trials, k).unwrap());
    assert_close(&ours, &[0.6, 0.3, 0.0, 0.4666666666666667, 0.013520147422736438]);
    assert_eq!(pass_k(2, 2, 3), None);
}

/// With `d = np.array(differences + [1, -1])`, the interval is
/// `np.clip(stats.norm.interval(0.95, d.mean(), stats.sem(d, ddof=0)), -1, 1)`, and the p-value is
/// `stats.binomtest(better, better + worse).pvalue`. SciPy has none where no case differs.
#[test]
fn a_paired_difference_is_scipys() {
    let of = |better, worse, same| [vec![1.0; better], vec![-1.0; worse], vec![0.0; same]].concat();
    let fractions = vec![0.5, -0.25, 1.0, 0.0, 0.75, 0.25, -0.5, 0.25];
    for (differences, expected, may_be_chance) in [
        (of(7, 1, 12), [0.015081523707513866, 0.5303730217470315, 0.0703125], true),
        (of(2, 0, 0), [-0.34868930055712877, 1.0, 0.5], true),
        (of(0, 0, 20), [-0.12599125675906162, 0.12599125675906162, 1.0], true),
        (of(9, 0, 11), [0.1680853790932377, 0.6500964390885805, 0.00390625], false),
        (fractions, [-0.1845727039152985, 0.5845727039152986, 0.453125], true),
        (of(700, 800, 500), [-0.08782880027815228, -0.012071299621947626, 0.010559255466711506], false),
    ] {
        let paired = PairedDifference::of(&differences).unwrap();
        assert_close(&[paired.interval[0], paired.interval[1], paired.p_value], &expected);
        assert_eq!(paired.may_be_chance, may_be_chance, "{paired:?}");
    }
    assert_eq!(PairedDifference::of(&[]), None);
}

#[tokio::test]
async fn repeats_give_pass_k_and_add_no_cases_to_a_comparison() {
    // It is right as many times as the input says.
    let seen = Mutex::new(HashMap::<String, usize>::new());
    let flaky = ScriptedModel::from_fn(move |request| {
        let input = request.messages[0].text();
        let count = *seen.lock().entry(input.clone()).and_modify(|count| *count += 1).or_default();
        Reply::say(if count < input.parse().unwrap() { "yes" } else { "no" })
    });
    let (flaky, steady) = (Agent::new("flaky", flaky), Agent::new("steady", ScriptedModel::new().say("yes")));
    let eval = Eval::new("e", ["3", "2", "0", "1"].map(|input| Case::new(input).equals("yes"))).repeat(3);
    let report = eval.agent(&spawn(flaky).await).agent(&spawn(steady).await).run().await.unwrap();

    assert_close(&report.agents[0].pass_k, &[0.5, 1.0 / 3.0, 0.25]);
    assert_close(&report.agents[0].interval.unwrap(), &wilson_interval(0.5, 4));
    let paired = report.comparisons[0].paired;
    assert_eq!((paired.cases, paired.better, paired.worse, paired.may_be_chance), (4, 3, 0, true));
    let text = report.to_string();
    assert!(text.contains("PASS^3") && text.contains("steady against flaky: +50 points"), "{text}");
    assert!(
        text.contains("may be chance, since the interval includes zero") && text.contains("2/3    3/3     2. 2"),
        "{text}"
    );
}

#[tokio::test]
async fn uneven_repeats_skew_neither_pass_k_nor_a_comparison() {
    let (replies, _) = in_order(["yes", "no", "yes", "no", "no"].map(Reply::say));
    let agent = spawn(Agent::new("a", replies)).await;
    let case = |input| Case::new(input).equals("yes");
    let eval = |name| Eval::new(name, [case("One."), case("Two.")]).agent(&agent).concurrency(1);
    eval("old").run().await.unwrap();
    eval("new").run().await.unwrap();
    Eval::new("new", [case("One.")]).agent(&agent).repeat(2).run().await.unwrap();

    // It finds the second repeat by itself, which only the first case has.
    let report = eval("new").baseline("old").grade_only().run().await.unwrap();
    assert_eq!((report.agents[0].trials, &report.agents[0].pass_k[..]), (4, &[0.25][..]));
    assert_eq!((report.comparisons[0].paired.cases, report.comparisons[0].paired.worse), (2, 0));
}
