//! How many scale-up links a group can use, for each topology.

use flopcast_core::system::{Node, Topology};

/// What a pair with no link of its own gets by way of a neighbour, in links.
const ROUTED_LINKS: f64 = 0.5;
/// Smaller TPU slices are meshes, without the links that close their rings.
const SMALLEST_CLOSED_TORUS: u64 = 64;

#[derive(Debug, Clone)]
pub(super) enum Links {
    Mesh {
        links: f64,
        peers: f64,
    },
    Switch {
        links: f64,
    },
    Torus {
        dimensions: f64,
        chips: f64,
        links_per_axis: f64,
    },
    /// `groups[stride - 1][members - 2]` has the links of the node's first group and of its worst one.
    Irregular {
        groups: Vec<Vec<(f64, f64)>>,
    },
}

/// The scale-up links as one member of a group sees them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Reach {
    pub links: f64,
    /// Steps of a ring through all members.
    pub steps: f64,
    /// Links that a byte of an all-to-all crosses, on average.
    pub hops: f64,
}

impl Links {
    pub fn new(node: &Node) -> Self {
        let links = node.links_per_gpu as f64;
        match (node.topology, &node.link_matrix) {
            (Topology::Switch, _) => Self::Switch { links },
            (Topology::Torus, _) => Self::Torus {
                dimensions: (links / 2.0).max(1.0),
                chips: node.domain_gpus().max(2) as f64,
                links_per_axis: if node.domain_gpus() >= SMALLEST_CLOSED_TORUS { 2.0 } else { 1.0 },
            },
            (Topology::Irregular, Some(matrix)) if matrix.len() > 1 => {
                Self::Irregular { groups: groups(matrix) }
            }
            (Topology::Mesh | Topology::Irregular, _) => {
                // A node with some GPUs left out keeps its wiring: whole links to each peer.
                let peers = (node.domain_gpus() - 1).max(1);
                let wired = if node.links_per_gpu.is_multiple_of(peers) && peers > 1 {
                    peers
                } else {
                    peers.max(node.links_per_gpu)
                };
                Self::Mesh { links, peers: wired as f64 }
            }
        }
    }

    /// For a group of `members`, alone or with its siblings at `stride`.
    pub fn reach(&self, members: u64, stride: Option<u64>) -> Reach {
        let members = members.max(2);
        let others = (members - 1) as f64;
        let direct = |links| Reach { links, steps: others, hops: 1.0 };
        match *self {
            Self::Switch { links } => direct(links),
            Self::Mesh { links, peers } => direct(links * (others / peers).min(1.0)),
            Self::Torus { dimensions, chips, links_per_axis } => {
                let size = members as f64;
                let compact = (size.log2() / 2.0).clamp(1.0, dimensions);
                // In a job each kind of group has axes of its own, in proportion to its share of the slice.
                let shared = (dimensions * size.log2() / chips.log2()).clamp(1.0, compact);
                let axes = if stride.is_some() { shared } else { compact };
                let side = size.powf(1.0 / axes);
                let links = (axes * links_per_axis).min(others);
                Reach {
                    links,
                    steps: axes * (side - 1.0) / links_per_axis,
                    hops: (axes * side / 4.0).max(1.0),
                }
            }
            Self::Irregular { ref groups } => {
                let sizes = &groups[(stride.unwrap_or(1) as usize).min(groups.len()) - 1];
                let (first, worst) = sizes[(members as usize - 2).min(sizes.len() - 1)];
                // Most pairs of a larger group have no link of their own.
                Reach {
                    hops: if members > 2 { 1.5 } else { 1.0 },
                    ..direct(if stride.is_some() { worst } else { first })
                }
            }
        }
    }

    /// Links from one GPU to the peer `stride` ranks on; in a job, the fewest of any such pair.
    pub fn to_peer(&self, stride: Option<u64>) -> f64 {
        self.reach(2, stride).links
    }
}

fn groups(matrix: &[Vec<u64>]) -> Vec<Vec<(f64, f64)>> {
    let gpus = matrix.len();
    let of_size = |stride: usize, members: usize| {
        let starts =
            (0..gpus - (members - 1) * stride).filter(|start| (start / stride).is_multiple_of(members));
        let mut cuts = starts.map(|start| {
            narrowest_cut(matrix, &(0..members).map(|member| start + member * stride).collect::<Vec<_>>())
        });
        let first = cuts.next().unwrap_or(ROUTED_LINKS);
        (first, cuts.fold(first, f64::min))
    };
    (1..gpus)
        .map(|stride| (2..=gpus.div_ceil(stride)).map(|members| of_size(stride, members)).collect())
        .collect()
}

/// The fewest links between any run of consecutive members and the rest, which every ring must cross.
fn narrowest_cut(matrix: &[Vec<u64>], members: &[usize]) -> f64 {
    let mut narrowest = u64::MAX;
    for start in 1..members.len() {
        let mut cut = 0;
        for end in start..members.len() {
            let links_to = |gpus: &[usize]| gpus.iter().map(|&gpu| matrix[members[end]][gpu]).sum::<u64>();
            cut = cut + links_to(members) - 2 * links_to(&members[start..end]);
            narrowest = narrowest.min(cut);
        }
    }
    (narrowest as f64).max(ROUTED_LINKS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::systems::preset;

    fn links(system: &str, members: u64, stride: Option<u64>) -> f64 {
        Links::new(&preset(system).unwrap().node).reach(members, stride).links
    }

    #[test]
    fn a_mesh_gives_a_group_only_its_own_links() {
        assert_eq!([2, 4, 8].map(|members| links("mi300x", members, None)), [1.0, 3.0, 7.0]);
        assert_eq!([2, 4].map(|members| links("mi300a", members, None)), [2.0, 6.0]);
        assert_eq!(links("h100-sxm", 2, None), 18.0);
    }

    #[test]
    fn mi250x_links_depend_on_where_the_members_sit() {
        assert_eq!([2, 4, 8].map(|members| links("mi250x", members, None)), [4.0, 2.0, 5.0]);
        assert_eq!([1, 2, 4].map(|stride| links("mi250x", 2, Some(stride))), [4.0, 1.0, ROUTED_LINKS]);
    }

    #[test]
    fn groups_of_a_job_share_out_the_axes_of_a_torus() {
        assert_eq!([16, 256].map(|members| links("tpu-v6e", members, Some(1))), [2.0, 4.0]);
        assert_eq!(links("tpu-v6e", 16, None), 4.0);
    }
}
