//! What a back end can do. The planner's choices rest on this, and on the program alone.

/// A plan holds nothing that its target has not asked for. The default asks for the least.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    pub top_k: TopK,
    /// Whether products take halves. If not, halves are stored as f32 between stages.
    pub multiplies_halves: bool,
    /// Whether a session converts a narrow resident once, when it opens: see
    /// [`Buffer::is_widened`](crate::Buffer::is_widened). If not, a stage converts it in each call.
    pub widens_residents: bool,
    /// The most rows of a product that reads a resident in its own format, if that is more than
    /// [`Product::FEW_ROWS`](crate::Product::FEW_ROWS). For more, the resident is converted.
    pub mixed_rows: usize,
    /// Whether a product gathers a convolution's windows itself: see [`Im2col`](crate::Im2col). If
    /// not, a stage stores them first.
    pub implicit_im2col: bool,
    /// Whether a session fills a buffer's [`Halo`](crate::Halo) when it opens. If not, stages write the
    /// padding in each call.
    pub keeps_halos: bool,
    /// The longest query and value with which [`Attention`](crate::Attention) may have any number of
    /// keys, if it has many queries and a [`Softmax`](crate::Softmax).
    pub long_attention_depth: usize,
    /// Whether a [`Pooled`](crate::Pooled) product of few rows reads a resident in any format, as a
    /// plain product does.
    pub pools_narrow_residents: bool,
    /// Whether a [`Grouped`](crate::Grouped) product can end in elementwise work. If not, a second
    /// stage does that in place.
    pub finishes_grouped_products: bool,
    /// If stages can share a launch: the most [work](crate::Stage::work) of one that gains by that,
    /// unless it is elementwise. If not, each [`Wave`](crate::Wave) is one stage.
    pub light_work: Option<u64>,
}

/// How the top k of a product is found without storing the product.
#[derive(Clone, Copy, Debug)]
pub enum TopK {
    /// There is a pool of columns for each thread, and a heap keeps its best k keys.
    Heaps { threads: usize },
    /// Pools are small, and each keeps only its best score. A second pass scores the best pools
    /// again. A resident of more than `allocation_limit` bytes is searched in pieces.
    TwoPass { allocation_limit: usize },
}

impl Default for TopK {
    fn default() -> Self {
        Self::Heaps { threads: 1 }
    }
}
