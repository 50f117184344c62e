-- What a session is doing, or was left doing. One with nothing to tell or to keep has no row.
CREATE TABLE activity (
    session INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    since INTEGER NOT NULL,
    seen INTEGER NOT NULL,
    -- The process that wrote this, or 0 if that has closed the session.
    pid INTEGER NOT NULL,
    -- The session's head when this was written.
    at_head INTEGER,
    -- Whether another process can take up the ask, as long as the head has not moved.
    resumable INTEGER NOT NULL,
    summary TEXT NOT NULL,
    saved TEXT NOT NULL
);
CREATE TRIGGER activity_removal AFTER DELETE ON sessions
    BEGIN DELETE FROM activity WHERE session = old.id; END;
