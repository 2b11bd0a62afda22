//! Mistakes that do not compile. Each is tested beside the same program without it, so that it fails
//! for no other reason.

macro_rules! program {
    ($mode:literal, $before:literal, $part:literal, $after:literal) => {
        concat!(
            "```", $mode, "
            use std::sync::Arc;
            use k8s_openapi::api::core::v1::{ConfigMap, Pod};
            use reconvoy::*;

            #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
            struct OnNode(String);
            impl Index<Pod> for OnNode {
                fn terms(_: &Pod) -> Vec<Self> { Vec::new() }
            }
            async fn count(_: (), _: Arc<Pod>, _: Context) -> Result<(Outcome, u32)> { Ok((Outcome::ready(), 1)) }
            async fn take<T>(_: T, _: Arc<Pod>, _: Context) -> Result<()> { Ok(()) }
            async fn test(mut graph: GraphBuilder<Pod>, context: Context, pod: Item<Pod>) -> Result<()> {
            ", $before, $part, $after, "; Ok(()) }
            fn main() {}\n```"
        )
    };
}

macro_rules! mistakes {
    ($($name:ident: $before:literal, wrong $wrong:literal, right $right:literal, $after:literal;)+) => {$(
        #[doc = program!("no_run", $before, $right, $after)]
        #[doc = program!("compile_fail", $before, $wrong, $after)]
        struct $name;
    )+};
}

mistakes! {
    AMissingEdge: r#"let number = graph.add("a", (), count).output(); graph.add("b", "#,
        wrong "()", right "number", ", take::<Arc<u32>>)";
    AMistypedEdge: r#"let number = graph.add("a", (), count).output(); graph.add("b", number, take::<Arc<"#,
        wrong "String", right "u32", ">>)";
    ACycle: r#"let a = graph.add("a", (), count).output(); let b = graph.add("b", (), count); b.after(&"#,
        wrong "b.output()", right "a", ")";
    UndeclaredChildren: r#"graph.add("a", Children::<"#,
        wrong "Pod", right "ConfigMap", ">::declare(), take::<Children<ConfigMap>>)";
    AChildOfAnotherKind: r#"async |maps: Children<ConfigMap>| maps.own("a", "#,
        wrong "Pod", right "ConfigMap", "::default()).await";
    AWriteToWhatIsOnlyWatched: "async |pods: ",
        wrong "Watched", right "Edits", "<Pod>| pods.edit(&pod, |it| it.spec = None).await";
    AMisspeltField: "async |pods: Edits<Pod>| pods.edit(&pod, |it| it.metadata.",
        wrong "lables", right "labels", " = None).await";
    AnIndexOfAnotherKind: "|objects: Reader<",
        wrong "ConfigMap", right "Pod", ">| objects.has(&OnNode(String::new()))";
    ARecordOfAnotherType: "async |record: Stored<u32>| record.remember(Some(&",
        wrong "true", right "1", ")).await";
    ADeletionWithoutACommit: "async |pods: Deletes<Pod>| ",
        wrong "", right "context.commit", "(pods.delete(&pod)).await";
    ATurnWithoutACommit: "async |turn: Turn, edit: Edit| ",
        wrong "", right "context.commit", "(turn.begin(edit)).await";
    OutsideWorkWithoutACommit: "async |access: Access| ",
        wrong "", right "context.commit", "(access.effect(|_| async { Ok(()) })).await";
    ATallyWithoutItems: "graph.",
        wrong r#"add("a", (), take)"#,
        right r#"for_each("a", [Source::<Pod>::all()], (), |(), _, _, _| async { Ok(()) })"#,
        r#".tally("pods")"#;
}
