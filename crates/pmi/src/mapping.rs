//! The key in which a launcher tells which ranks share a host.
//!
//! Its value is `(vector,(first_host,hosts,ranks_per_host),...)`; the blocks repeat until every rank is placed.

pub const KEY: &str = "PMI_process_mapping";

/// The value for a job that lies on one host.
pub fn one_host(size: usize) -> String {
    format!("(vector,(0,1,{size}))")
}

/// Whether `mapping` puts the first `size` ranks on one host. `None` if it cannot be read.
pub fn is_one_host(mapping: &str, size: usize) -> Option<bool> {
    let numbers = mapping.strip_prefix("(vector")?.split(['(', ')', ',']).filter(|word| !word.is_empty());
    let numbers: Vec<usize> = numbers.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    let (blocks, []) = numbers.as_chunks() else { return None };
    let mut hosts = blocks.iter().flat_map(|&[first, hosts, ranks]| {
        (first..first.saturating_add(hosts)).flat_map(move |host| std::iter::repeat_n(host, ranks))
    });
    let first = hosts.next()?;
    Some(hosts.take(size - 1).all(|host| host == first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_one_host_from_several() {
        assert_eq!(is_one_host(&one_host(5), 5), Some(true));
        assert_eq!(is_one_host("(vector,(0,1,1))", 8), Some(true));
        assert_eq!(is_one_host("(vector,(0,2,4))", 4), Some(true));
        assert_eq!(is_one_host("(vector,(0,2,4))", 5), Some(false));
        assert_eq!(is_one_host("(vector,(0,1,2),(1,1,1))", 3), Some(false));
        assert_eq!(is_one_host("(vector,(0,1))", 2), None);
    }
}
