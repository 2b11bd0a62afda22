//! Drawing a graph.

use super::{Awaits, Edge, Graph, Node};

impl<P> Graph<P> {
    /// The graph as a Mermaid flowchart. A dotted edge waits only for a value.
    pub fn mermaid(&self) -> String {
        let mut text = String::from("flowchart LR\n");
        let mut groups: Vec<_> = Vec::new();
        for group in self.nodes.iter().map(Node::group) {
            groups.extend((!groups.contains(&group)).then_some(group));
        }
        for (number, group) in groups.iter().enumerate() {
            let members = self.nodes.iter().enumerate().filter(|(_, node)| node.group() == *group);
            let boxes = members.map(|(index, node)| {
                match (&node.items, node.name.rsplit('/').next().unwrap_or_default()) {
                    (None, name) => format!("    n{index}[\"{name}\"]\n"),
                    (Some(_), name) => format!("    n{index}[[\"each: {name}\"]]\n"),
                }
            });
            let boxes: String = boxes.collect();
            text += &match self.nodes.iter().any(|node| *node.name == **group) {
                true => boxes,
                false => format!("    subgraph g{number}[\"{group}\"]\n{boxes}    end\n"),
            };
        }
        let mut lines = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            for Edge { from, awaits, type_name, .. } in &node.needs.edges {
                let crosses = from.clone().any(|it| self.nodes[it].group() != node.group());
                let end = |index: usize| {
                    let node = &self.nodes[index];
                    let group = groups.iter().position(|group| *group == node.group()).unwrap_or(0);
                    if crosses && node.name.contains('/') {
                        format!("g{group}")
                    } else {
                        format!("n{index}")
                    }
                };
                let arrow = match awaits {
                    Awaits::Ready => "-->".into(),
                    _ => format!("-. {} .->", type_name.rsplit("::").next().unwrap_or_default()),
                };
                for line in
                    from.clone().map(|from| format!("    {} {arrow} {}\n", end(from), end(index)))
                {
                    lines.extend((!lines.contains(&line)).then_some(line));
                }
            }
        }
        text + &lines.concat()
    }
}
