//! What each rank has last said of itself.

use crate::{Picture, Standing};

#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    Working,
    AtRest,
    Finished,
    Vanished,
}

impl Claim {
    pub fn is_alive(self) -> bool {
        matches!(self, Self::Working | Self::AtRest)
    }
}

/// A claim for each rank.
pub struct Roll {
    claims: Vec<Claim>,
    working: usize,
}

impl Roll {
    pub fn new(size: u32) -> Self {
        Self { claims: vec![Claim::Working; size as usize], working: size as usize }
    }

    pub fn size(&self) -> u32 {
        self.claims.len() as u32
    }

    pub fn get(&self, rank: u32) -> Option<Claim> {
        self.claims.get(rank as usize).copied()
    }

    pub fn set(&mut self, rank: u32, claim: Claim) {
        let old = std::mem::replace(&mut self.claims[rank as usize], claim);
        self.working =
            self.working + usize::from(claim == Claim::Working) - usize::from(old == Claim::Working);
    }

    pub fn has_working(&self) -> bool {
        self.working > 0
    }

    pub fn has_resting(&self) -> bool {
        self.claims.contains(&Claim::AtRest)
    }

    /// The ranks that can still answer.
    pub fn alive(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.claims).filter(|(_, claim)| claim.is_alive()).map(|(rank, _)| rank)
    }

    /// What a survey shows before any rank has answered.
    pub fn blank_picture(&self) -> Picture {
        let standing = |claim: &Claim| match claim {
            Claim::Finished => Standing::Finished,
            Claim::Working | Claim::AtRest | Claim::Vanished => Standing::Silent,
        };
        Picture(self.claims.iter().map(standing).collect())
    }
}
