-- The latest causes of each outcome of capture_counts.
CREATE TABLE capture_causes (
    outcome TEXT NOT NULL,
    detail TEXT NOT NULL,
    total BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    PRIMARY KEY (outcome, detail)
);
