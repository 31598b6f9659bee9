//! The location of a source, relative to its view. A copied folder then reads its own tables.

/// `scheme:`, the nothing between two slashes, and the bucket, which a file's URL lacks.
const ROOT_SEGMENTS: usize = 3;

/// `address` as a path from the folder `view`, if they share a bucket or a folder other than `/`.
pub(crate) fn relative(address: &str, view: &str) -> String {
    let (target, home) = (segments(address), segments(view));
    let shared = target.iter().zip(&home).take_while(|(ours, theirs)| ours == theirs).count();
    if shared < ROOT_SEGMENTS || home[shared - 1].is_empty() {
        return address.to_owned();
    }
    let ups = std::iter::repeat_n("..", home.len() - shared);
    Vec::from_iter(ups.chain(target[shared..].iter().copied())).join("/") + trailing_slash(address)
}

/// The address that `location`, which may be [`relative`], stands for. It never leaves the bucket.
pub(crate) fn resolved(location: &str, view: &str) -> String {
    if location.contains("://") {
        return location.to_owned();
    }
    let mut path = segments(view);
    for segment in segments(location) {
        match segment {
            ".." => path.truncate(ROOT_SEGMENTS.max(path.len() - 1)),
            name => path.push(name),
        }
    }
    path.join("/") + trailing_slash(location)
}

fn segments(url: &str) -> Vec<&str> {
    url.trim_end_matches('/').split('/').collect()
}

fn trailing_slash(url: &str) -> &'static str {
    if url.ends_with('/') { "/" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_source_beside_the_view_is_relative() {
        for (view, source, stored) in [
            ("file:///lake/gold/v/", "file:///lake/silver/t/", "../../silver/t/"),
            ("s3://lake/v", "s3://lake/a%20b", "../a%20b"),
            ("file:///lake/t/v/", "file:///lake/t/", "../"),
            ("file:///home/v/", "file:///mnt/t/", "file:///mnt/t/"),
            ("s3://lake/v/", "s3://other/t/", "s3://other/t/"),
            ("s3://lake/v/", "uc://main.sales.t", "uc://main.sales.t"),
        ] {
            assert_eq!(relative(source, view), stored);
            assert_eq!(resolved(stored, view), source);
        }
        assert_eq!(resolved("../../t", "s3://lake/v"), "s3://lake/t");
    }
}
