//! The warehouse's migrations, in order.

use super::db::Dialect::{Postgres, Sqlite};
use super::db::Schema;
use super::db::Script::{Both, Only};

pub const SCHEMA: Schema = Schema {
    name: "warehouse",
    migrations: &[&[
        Only(Postgres, include_str!("../../migrations/0001/schema.postgres.sql")),
        Both(include_str!("../../migrations/0001/version.sql")),
        Both(include_str!("../../migrations/0001/mirror.sql")),
        Both(include_str!("../../migrations/0001/tokens.sql")),
        Both(include_str!("../../migrations/0001/prune.sql")),
        Both(include_str!("../../migrations/0001/feed.sql")),
        Both(include_str!("../../migrations/0001/attempts.sql")),
        Both(include_str!("../../migrations/0001/notifications.sql")),
        Both(include_str!("../../migrations/0001/budgets.sql")),
        Both(include_str!("../../migrations/0001/signals.sql")),
        Both(include_str!("../../migrations/0001/owners.sql")),
        Only(Sqlite, include_str!("../../migrations/0001/append_only.sqlite.sql")),
        Only(Sqlite, include_str!("../../migrations/0001/views.sqlite.sql")),
        Only(Postgres, include_str!("../../migrations/0001/append_only.postgres.sql")),
        Only(Postgres, include_str!("../../migrations/0001/views.postgres.sql")),
    ]],
};
