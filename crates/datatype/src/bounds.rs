//! MPI's rules for the bounds of a type map.

/// The offsets from `low` up to `high`. Only markers can put `high` below `low`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub low: isize,
    pub high: isize,
}

impl Span {
    pub fn extent(self) -> isize {
        self.high - self.low
    }

    fn new(low: isize, high: isize) -> Option<Self> {
        high.checked_sub(low).map(|_| Self { low, high })
    }
}

/// The bounds of a type map. Every operation returns `None` if a bound or an extent overflows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    /// The lower and upper bound; absent if the map has neither data nor markers.
    outer: Option<Span>,
    /// A bound set by a marker overrides any that data would give, in all types made from this one.
    marked_low: bool,
    marked_high: bool,
    /// The true bounds; absent if the map has no data.
    data: Option<Span>,
    alignment: usize,
}

impl Bounds {
    pub const EMPTY: Self =
        Self { outer: None, marked_low: false, marked_high: false, data: None, alignment: 1 };
    pub const LOW_MARKER: Self =
        Self { outer: Some(Span { low: 0, high: 0 }), marked_low: true, ..Self::EMPTY };
    pub const HIGH_MARKER: Self = Self { marked_low: false, marked_high: true, ..Self::LOW_MARKER };

    pub fn basic(size: usize, alignment: usize) -> Self {
        let span = Some(Span { low: 0, high: size as isize });
        Self { outer: span, data: span, alignment, ..Self::EMPTY }
    }

    pub fn outer(&self) -> Span {
        self.outer.unwrap_or_default()
    }

    pub fn data(&self) -> Span {
        self.data.unwrap_or_default()
    }

    pub fn shifted(self, by: isize) -> Option<Self> {
        self.moved(by, by)
    }

    pub fn repeated(self, count: usize, stride: isize) -> Option<Self> {
        if count == 0 || self.outer.is_none() {
            return Some(Self::EMPTY);
        }
        let last = stride.checked_mul(isize::try_from(count - 1).ok()?)?;
        self.moved(last.min(0), last.max(0))
    }

    fn moved(mut self, low: isize, high: isize) -> Option<Self> {
        for span in [&mut self.outer, &mut self.data].into_iter().flatten() {
            *span = Span::new(span.low.checked_add(low)?, span.high.checked_add(high)?)?;
        }
        Some(self)
    }

    pub fn union(self, other: Self) -> Option<Self> {
        let (Some(ours), Some(theirs)) = (self.outer, other.outer) else {
            return Some(if self.outer.is_some() { self } else { other });
        };
        // Tuples compare by their first field, which lets a marked bound win.
        let (_, low) = (!self.marked_low, ours.low).min((!other.marked_low, theirs.low));
        let (_, high) = (self.marked_high, ours.high).max((other.marked_high, theirs.high));
        Some(Self {
            outer: Some(Span::new(low, high)?),
            marked_low: self.marked_low || other.marked_low,
            marked_high: self.marked_high || other.marked_high,
            data: match (self.data, other.data) {
                (Some(a), Some(b)) => Some(Span::new(a.low.min(b.low), a.high.max(b.high))?),
                (a, b) => a.or(b),
            },
            alignment: self.alignment.max(other.alignment),
        })
    }

    /// Rounds the extent up as a C compiler does for a struct, unless a marker has set a bound.
    pub fn padded(self) -> Option<Self> {
        match self.outer {
            Some(span) if !self.marked_low && !self.marked_high => {
                let padding = (-span.extent()).rem_euclid(self.alignment as isize);
                Some(Self { outer: Some(Span::new(span.low, span.high.checked_add(padding)?)?), ..self })
            }
            _ => Some(self),
        }
    }

    pub fn resized(self, low: isize, extent: isize) -> Option<Self> {
        let outer = Some(Span { low, high: low.checked_add(extent)? });
        Some(Self { outer, marked_low: true, marked_high: true, ..self })
    }
}
