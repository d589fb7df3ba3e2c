//! Which rank runs the workers of which GPU.
//!
//! A launcher may start one rank for each node or for each GPU, and may show each rank all of its
//! node's GPUs or only its own.

use std::cmp::Reverse;

use flopcast_gpu::{DeviceInfo, Reading};

use crate::protocol::Inventory;

/// A device, and the rank that runs its workers.
#[derive(Debug, Clone, PartialEq)]
pub struct Seat {
    pub rank: usize,
    pub device: DeviceInfo,
    /// Its state before any work of ours.
    pub reading: Option<Reading>,
}

/// The seats of each node, fullest node first, from each rank's node and inventory.
pub fn assign(node_names: &[String], inventories: &[Inventory]) -> Vec<Vec<Seat>> {
    // A processor's built-in GPU is listed beside the real ones.
    let Some(main) = inventories[0].devices.iter().min_by_key(|device| Reverse(device.compute_units)) else {
        return Vec::new();
    };
    let is_main =
        |seat: &Seat| (&seat.device.name, seat.device.compute_units) == (&main.name, main.compute_units);
    let mut nodes: Vec<(&String, Vec<Seat>)> = Vec::new();
    for (rank, (name, inventory)) in node_names.iter().zip(inventories).enumerate() {
        let seat = |(index, device): (usize, &DeviceInfo)| Seat {
            rank,
            device: device.clone(),
            reading: inventory.readings.get(index).cloned().flatten(),
        };
        let seen = inventory.devices.iter().enumerate().map(seat).filter(is_main);
        match nodes.iter_mut().find(|(known, _)| *known == name) {
            Some((_, candidates)) => candidates.extend(seen),
            None => nodes.push((name, seen.collect())),
        }
    }
    let mut nodes: Vec<_> =
        nodes.iter().map(|(_, candidates)| share(candidates)).filter(|seats| !seats.is_empty()).collect();
    nodes.sort_by_key(|seats| Reverse(seats.len()));
    nodes
}

/// Gives each GPU to the least loaded rank that sees it, so that workers run on the cores of their rank.
fn share(candidates: &[Seat]) -> Vec<Seat> {
    let mut seats: Vec<Seat> = Vec::new();
    for gpu in candidates {
        let same_gpu = |seat: &&Seat| seat.device.pci_address == gpu.device.pci_address;
        if !seats.iter().any(|seat| same_gpu(&seat)) {
            let load = |candidate: &&Seat| seats.iter().filter(|seat| seat.rank == candidate.rank).count();
            seats.extend(candidates.iter().filter(same_gpu).min_by_key(load).cloned());
        }
    }
    seats
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The (rank, index) of each seat, given each rank's node and the buses of the GPUs that it sees.
    fn seats(ranks: &[(&str, &[u8])]) -> Vec<Vec<(usize, usize)>> {
        let model = crate::cpu::inventory().devices.remove(0);
        let inventory = |buses: &[u8]| {
            let device = |(index, bus): (usize, &u8)| DeviceInfo {
                index,
                pci_address: bus.to_string(),
                ..model.clone()
            };
            Inventory { devices: buses.iter().enumerate().map(device).collect(), ..Inventory::default() }
        };
        let (names, inventories): (Vec<_>, Vec<_>) =
            ranks.iter().map(|&(node, buses)| (node.to_owned(), inventory(buses))).unzip();
        let brief = |seats: Vec<Seat>| seats.iter().map(|seat| (seat.rank, seat.device.index)).collect();
        assign(&names, &inventories).into_iter().map(brief).collect()
    }

    #[test]
    fn each_gpu_gets_one_seat_however_the_ranks_were_started() {
        assert_eq!(seats(&[("a", &[5, 6]), ("b", &[5, 6])]), [[(0, 0), (0, 1)], [(1, 0), (1, 1)]]);
        assert_eq!(seats(&[("a", &[5, 6]), ("a", &[5, 6]), ("a", &[5, 6])]), [[(0, 0), (1, 1)]]);
        assert_eq!(
            seats(&[("a", &[5]), ("b", &[5]), ("a", &[6]), ("b", &[6])]),
            [[(0, 0), (2, 0)], [(1, 0), (3, 0)]]
        );
    }
}
