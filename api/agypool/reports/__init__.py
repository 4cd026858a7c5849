"""From stored jobs to what people read: results, exports, overviews and metrics."""
