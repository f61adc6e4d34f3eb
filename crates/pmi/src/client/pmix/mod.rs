//! A rank's end of PMIx.

mod library;

use crate::{Error, Layout};
use library::{Found, JOB, Pmix};

pub struct Link {
    pmix: Pmix,
    size: u32,
}

impl Link {
    pub fn open() -> Result<Self, Error> {
        let pmix = Pmix::connect()?;
        match pmix.get(JOB, "pmix.job.size")? {
            Found::Number(size) if pmix.rank() < size => Ok(Self { pmix, size }),
            _ => Err(Error::Pmix { call: "PMIx_Get", reason: "it knows of no job with this rank".into() }),
        }
    }

    /// Launchers differ in what they tell, and in how they say that they do not.
    fn number(&self, rank: u32, key: &str) -> Option<u32> {
        match self.pmix.get(rank, key) {
            Ok(Found::Number(number)) => Some(number),
            _ => None,
        }
    }
}

impl super::Link for Link {
    fn place(&self) -> (u32, u32) {
        (self.pmix.rank(), self.size)
    }

    fn identity(&self) -> Option<u64> {
        None
    }

    fn layout(&mut self) -> Result<Option<Layout>, Error> {
        if self.number(JOB, "pmix.local.size") == Some(self.size) {
            return Ok(Some(Layout::one_host(self.size)));
        }
        if let Ok(Found::Text(text)) = self.pmix.get(JOB, "pmix.anlmap") {
            return Ok(Layout::parse(&text, self.size));
        }
        let hosts: Option<Vec<u32>> = (0..self.size).map(|rank| self.number(rank, "pmix.nodeid")).collect();
        Ok(hosts.map(Layout::from_hosts))
    }

    fn appnum(&mut self) -> Result<Option<usize>, Error> {
        Ok(self.number(self.pmix.rank(), "pmix.appnum").map(|appnum| appnum as usize))
    }

    fn universe_size(&mut self) -> Result<Option<usize>, Error> {
        Ok(self.number(JOB, "pmix.univ.size").map(|size| size as usize))
    }

    fn put(&mut self, key: &str, word: &str) -> Result<(), Error> {
        self.pmix.put(key, word)
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.pmix.fence()
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Option<String>, Error> {
        Ok(match self.pmix.get(rank, key)? {
            Found::Text(word) => Some(word),
            _ => None,
        })
    }

    fn abort(&self, code: i32) {
        self.pmix.abort(code);
    }

    fn finalize(&mut self) -> Result<(), Error> {
        self.pmix.finalize()
    }
}
