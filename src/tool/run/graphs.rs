//! Graphs: calls that are recorded, and made again at each launch in the order that their edges give.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::caller::Caller;
use super::channel::{ApiCall, Stop};
use super::codes::{Code, Failure, Served, refusal};
use super::session::Session;
use super::streams::{Clock, Streams};
use crate::sim::Line;

const MAX_DEPTH: usize = 32;
const MAX_DEPENDENCIES: u64 = 1 << 20;

#[derive(Clone, Default)]
struct Node {
    handle: u64,
    /// The indexes of the nodes that it waits for, which all come before it.
    after: Vec<usize>,
    /// The first argument of each is a stream. A copy in three dimensions is several.
    calls: Vec<Rc<(ApiCall, Option<Line>)>>,
    child: Option<Rc<Graph>>,
}

#[derive(Clone, Default)]
struct Graph {
    nodes: Vec<Node>,
    /// Of the graphs within it.
    depth: usize,
}

struct Instance {
    graph: Rc<Graph>,
    /// Its latest launch, which the next waits for.
    clock: Clock,
}

#[derive(Default)]
pub struct Graphs {
    graphs: FxHashMap<u64, Graph>,
    /// The graph and the index of each.
    nodes: FxHashMap<u64, (u64, usize)>,
    instances: FxHashMap<u64, Instance>,
    /// The streams that run a graph's other branches, by the stream that it is launched in.
    branches: FxHashMap<u64, Vec<u64>>,
}

impl Graphs {
    pub fn create(&mut self, streams: &mut Streams) -> u64 {
        let handle = streams.new_handle();
        self.graphs.insert(handle, Graph::default());
        handle
    }

    fn graph(&self, caller: &mut Caller<'_, '_>, handle: u64) -> Served<&Graph> {
        let help =
            "take it from a cudaStreamEndCapture that has succeeded, or from cudaGraphCreate";
        self.graphs.get(&handle).ok_or_else(|| invalid(caller, "graph", help))
    }

    fn instance(&mut self, caller: &mut Caller<'_, '_>, handle: u64) -> Served<&mut Instance> {
        let help = "make it from a graph with cudaGraphInstantiate";
        self.instances.get_mut(&handle).ok_or_else(|| invalid(caller, "executable graph", help))
    }

    pub fn destroy(&mut self, caller: &mut Caller<'_, '_>, handle: u64) -> Served {
        self.graph(caller, handle)?;
        for node in self.graphs.remove(&handle).into_iter().flat_map(|graph| graph.nodes) {
            self.nodes.remove(&node.handle);
        }
        Ok(())
    }

    pub fn destroy_instance(&mut self, caller: &mut Caller<'_, '_>, handle: u64) -> Served {
        self.instance(caller, handle)?;
        self.instances.remove(&handle);
        Ok(())
    }

    pub fn instantiate(
        &mut self,
        streams: &mut Streams,
        caller: &mut Caller<'_, '_>,
        graph: u64,
    ) -> Served<u64> {
        let (graph, handle) = (Rc::new(self.graph(caller, graph)?.clone()), streams.new_handle());
        self.instances.insert(handle, Instance { graph, clock: Clock::default() });
        Ok(handle)
    }

    /// A program may try this, and instantiate the graph anew if it fails.
    pub fn update(&mut self, caller: &mut Caller<'_, '_>, instance: u64, graph: u64) -> Served {
        let graph = Rc::new(self.graph(caller, graph)?.clone());
        let instance = self.instance(caller, instance)?;
        let shape = |node: &Node| {
            (node.after.clone(), node.calls.first().map(|own| own.0.operation.clone()))
        };
        if !graph.nodes.iter().map(shape).eq(instance.graph.nodes.iter().map(shape)) {
            return Err(Failure::Returns(Code::GraphExecUpdateFailure));
        }
        instance.graph = graph;
        Ok(())
    }

    /// Returns the handle of an empty node. `after` has nodes of the same graph.
    pub fn add_node(&mut self, streams: &mut Streams, graph: u64, after: &[u64]) -> u64 {
        let after = after.iter().map(|node| self.nodes[node].1).collect();
        let (handle, nodes) =
            (streams.new_handle(), &mut self.graphs.entry(graph).or_default().nodes);
        self.nodes.insert(handle, (graph, nodes.len()));
        nodes.push(Node { handle, after, ..Node::default() });
        handle
    }

    /// Whether every node of the graph comes before one of `last`, or is one.
    pub fn ends_with(&self, graph: u64, last: &[u64]) -> bool {
        let nodes = &self.graphs[&graph].nodes;
        let mut is_awaited: Vec<_> = nodes.iter().map(|node| last.contains(&node.handle)).collect();
        for (index, node) in nodes.iter().enumerate().rev() {
            for &earlier in &node.after {
                is_awaited[earlier] |= is_awaited[index];
            }
        }
        !is_awaited.contains(&false)
    }

    fn node(&mut self, handle: u64) -> Option<&mut Node> {
        let (graph, index) = self.nodes.get(&handle)?;
        self.graphs.get_mut(graph)?.nodes.get_mut(*index)
    }

    fn embed(&mut self, node: u64, child: Rc<Graph>) -> Served {
        if child.depth >= MAX_DEPTH {
            return Err(refusal(format!("graphs that are nested more than {MAX_DEPTH} deep")));
        }
        if let Some(&(graph, index)) = self.nodes.get(&node) {
            let graph = self.graphs.entry(graph).or_default();
            graph.depth = graph.depth.max(child.depth + 1);
            graph.nodes[index].child = Some(child);
        }
        Ok(())
    }
}

fn invalid(caller: &mut Caller<'_, '_>, what: &str, help: &'static str) -> Failure {
    caller.invalid_handle(what, help);
    Failure::Returns(Code::InvalidValue)
}

impl Session<'_, '_> {
    /// Keeps the current call for later, if `stream` is being captured or is a node. `saved` gives
    /// what it has read from the host.
    pub fn record_in_graph(&mut self, stream: u64, saved: impl FnOnce() -> Vec<Vec<u8>>) -> bool {
        let handle = self.capture_node(stream).unwrap_or(stream);
        let Some(node) = self.graphs.node(handle) else { return false };
        let call = ApiCall { saved: Some(saved()), ..self.caller.call().clone() };
        node.calls.push(Rc::new((call, self.caller.line())));
        true
    }

    pub fn add_node(&mut self, graph: u64, result: u64, after: u64, count: u64) -> Served {
        self.graphs.graph(&mut self.caller, graph)?;
        let after = self.buffers.host.read(after, 8 * count.min(MAX_DEPENDENCIES))?;
        let after: Vec<u64> = bytemuck::pod_collect_to_vec(&after);
        if !after.iter().all(|node| self.graphs.nodes.get(node).is_some_and(|own| own.0 == graph)) {
            return Err(invalid(
                &mut self.caller,
                "dependency",
                "list only nodes of the same graph",
            ));
        }
        let node = self.graphs.add_node(&mut self.streams, graph, &after);
        self.put(result, node)
    }

    pub fn embed_graph(&mut self, node: u64, child: u64) -> Served {
        let child = Rc::new(self.graphs.graph(&mut self.caller, child)?.clone());
        self.graphs.embed(node, child)
    }

    /// With no array, gives only the count.
    pub fn list_nodes(&mut self, graph: u64, array: u64, count: u64) -> Served {
        let nodes = &self.graphs.graph(&mut self.caller, graph)?.nodes;
        let mut handles: Vec<_> = nodes.iter().map(|node| node.handle).collect();
        if array != 0 {
            handles.truncate(bytemuck::pod_read_unaligned(&self.buffers.host.read(count, 8)?));
            self.buffers.host.write(array, bytemuck::cast_slice(&handles))?;
        }
        self.put(count, handles.len())
    }

    pub fn launch_graph(&mut self, stream: u64, handle: u64) -> Served {
        let Instance { graph, clock } = self.graphs.instance(&mut self.caller, handle)?;
        let (graph, earlier) = (graph.clone(), clock.clone());
        if let Some(node) = self.capture_node(stream) {
            return self.graphs.embed(node, graph);
        }
        self.streams.follow(&mut self.caller, stream, &earlier)?;
        let launch = self.caller.call().clone();
        let replayed = self.replay(stream, &graph);
        self.caller.begin(launch);
        self.graphs.instance(&mut self.caller, handle)?.clock =
            self.streams.clock_of(&mut self.caller, stream)?;
        replayed
    }

    /// A node continues the stream of a node that it waits for, or else starts another.
    fn replay(&mut self, stream: u64, graph: &Graph) -> Served {
        if self.buffers.host.channel.is_overdue() {
            return Err(Stop::OutOfTime.into());
        }
        let start = self.streams.clock_of(&mut self.caller, stream)?;
        // For each node: its clock, and its stream until another node continues that.
        let (mut done, mut branches) = (Vec::<(Clock, Option<u64>)>::new(), 0);
        for node in &graph.nodes {
            let mut before = start.clone();
            node.after.iter().for_each(|&earlier| before.join(&done[earlier].0));
            let own = match node.after.iter().find_map(|&earlier| done[earlier].1.take()) {
                Some(continued) => continued,
                None if done.is_empty() => stream,
                None => {
                    let known = self.graphs.branches.entry(stream).or_default();
                    branches += 1;
                    known.resize_with(known.len().max(branches), || {
                        self.streams.create_stream(false)
                    });
                    known[branches - 1]
                }
            };
            self.streams.follow(&mut self.caller, own, &before)?;
            for recorded in &node.calls {
                let (mut call, line) = (**recorded).clone();
                call.arguments[0] = own;
                self.caller.begin(call);
                self.caller.set_line(line);
                self.dispatch()?;
            }
            node.child.iter().try_for_each(|child| self.replay(own, child))?;
            done.push((self.streams.clock_of(&mut self.caller, own)?, Some(own)));
        }
        let mut end = start;
        done.iter().for_each(|(clock, _)| end.join(clock));
        self.streams.follow(&mut self.caller, stream, &end)
    }
}
