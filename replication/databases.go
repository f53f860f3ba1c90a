package replication

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"waldex/internal/model"
)

// databases is what a source keeps about the others on its server.
type databases struct {
	mutex  sync.Mutex
	byName map[string]*Source
	// systemID is that of the server that was started then.
	systemID, started string
	// furthest is the origin of the database that has reached the latest timeline.
	furthest atomic.Pointer[model.Origin]
	// listedAt is the host of the last listing, unless that failed.
	listedAt atomic.Pointer[net.TCPAddr]
}

// Find gives the source of any name that is derived from one of the file's, or nil.
func Find(sources map[string]*Source, name string) *Source {
	source := sources[model.FileSource(name)]
	if database := model.DatabaseOf(name); source != nil && database != "" {
		return source.Database(database)
	}
	return source
}

// Database gives a tenant's database on the same server, reached in the same way. It has a slot of
// its own. Its publication has the same name in each, so that a clone of a template can bring it along.
func (s *Source) Database(name string) *Source {
	s.databases.mutex.Lock()
	defer s.databases.mutex.Unlock()
	if s.databases.byName == nil {
		s.databases.byName = map[string]*Source{}
	}
	if s.databases.byName[name] == nil {
		s.databases.byName[name] = s.newDatabase(name)
	}
	return s.databases.byName[name]
}

func (s *Source) newDatabase(name string) *Source {
	db := &Source{
		name: model.DatabaseSource(s.name, name), slot: s.SlotOf(name), publication: s.publication, server: s,
		pace: s.pace, querySlots: make(chan struct{}, maxQueries),
	}
	config := func(original *pgxpool.Config, keep func() bool) *pgxpool.Config {
		config := original.Copy()
		db.attach(config)
		config.ConnConfig.Database, config.ConnConfig.DialFunc = name, db.door.guard(config.ConnConfig.DialFunc)
		config.AfterRelease = func(*pgx.Conn) bool { return keep() }
		return config
	}
	// Any session keeps a database from being dropped, and all of them count against
	// max_connections. So only one outlasts its work, and only beside the stream.
	primary := config(s.control.Config(), func() bool { return db.openStreams.Load() > 0 })
	db.primary = &primary.ConnConfig.Config
	db.primary.ValidateConnect = db.requirePrimary
	if s.hasSeveralHosts() {
		db.primary.DialFunc = s.databases.whereListed(db.primary.DialFunc)
	}
	reads := primary.Copy()
	reads.AfterRelease = func(*pgx.Conn) bool { return false }
	db.control, db.reads = newPool(primary, 1), newPool(reads, 2)
	if s.replica != nil {
		db.replica = newPool(config(s.replica.Config(), func() bool { return false }), 2)
	}
	return db
}

// whereListed passes over the hosts that the listing is not from. One of them may lack a new
// database, as a former primary or a lagging standby does, and pgx tries no further host after that answer.
func (d *databases) whereListed(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, err := netip.ParseAddrPort(address)
		if listed := d.listedAt.Load(); err == nil && listed != nil && (int(host.Port()) != listed.Port || !listed.IP.Equal(host.Addr().AsSlice())) {
			return nil, errors.New("the databases are listed from another host")
		}
		return dial(ctx, network, address)
	}
}

// DatabasesFollow is Follows for the listing, and for a database with no history of its own.
// On a former primary, the tenants that came after the failover would seem to be gone.
func (s *Source) DatabasesFollow(furthest model.Origin) {
	if last := s.databases.furthest.Swap(&furthest); furthest.Timeline > 1 && (last == nil || last.Timeline < furthest.Timeline) {
		s.control.Reset()
	}
}

// Forget closes a database that is gone.
func (s *Source) Forget(name string) {
	s.databases.mutex.Lock()
	db := s.databases.byName[name]
	delete(s.databases.byName, name)
	s.databases.mutex.Unlock()
	if db != nil {
		db.Close()
	}
}

func (d *databases) close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	var closing sync.WaitGroup
	for _, db := range d.byName {
		closing.Go(db.Close)
	}
	closing.Wait()
}

// listing is the source in the file, which is s itself unless that is a tenant's database.
func (s *Source) listing() *Source {
	if s.server != nil {
		return s.server
	}
	return s
}

const nameDigits = 10

// SlotOf names a database's slot: a part for people to read, a tag of the source's own slot, by
// which the slots are found again, and a digest that tells apart names which read the same.
func (s *Source) SlotOf(database string) string {
	end := s.slotTag() + digest(database)[:nameDigits]
	readable := notInSlotName.ReplaceAllString(s.slot+"_"+strings.ToLower(database), "_")
	return readable[:min(len(readable), maxName-len(end))] + end
}

func (s *Source) slotTag() string { return "_" + digest(s.slot)[:8] }

// Listing is the other databases of a source's server.
type Listing struct {
	// Origin has no timeline.
	Origin model.Origin
	// Databases are by age, and leave out templates.
	Databases []Database
	// Slots are those that SlotOf may have named.
	Slots   []DatabaseSlot
	Commits Commits
	// MaxWAL is max_wal_size, in bytes.
	MaxWAL int64
}

// Database is a row of pg_database.
type Database struct {
	Name string
	OID  model.OID
	// Closed is set if it allows no connections.
	Closed bool
}

// DatabaseSlot is the slot of a tenant's database.
type DatabaseSlot struct {
	// Database is the name that its database has now.
	Name, Database string
	Active         bool
	Confirmed      model.LSN
	// Retained is the bytes of WAL that it holds back.
	Retained int64
}

// Find gives a listed database, or nil.
func (l *Listing) Find(name string) *Database {
	if i := slices.IndexFunc(l.Databases, func(db Database) bool { return db.Name == name }); i >= 0 {
		return &l.Databases[i]
	}
	return nil
}

// HasSlot reports whether a slot is listed.
func (l *Listing) HasSlot(name string) bool {
	return slices.ContainsFunc(l.Slots, func(slot DatabaseSlot) bool { return slot.Name == name })
}

// listingSQL also leaves out a database whose drop was interrupted, which has a limit of -2.
const listingSQL = `
SELECT pg_postmaster_start_time()::text, json_build_object(
	'Origin', json_build_object('database', current_database()), 'Commits', pg_current_snapshot()::text,
	'MaxWAL', pg_size_bytes(current_setting('max_wal_size')),
	'Databases', (
		SELECT json_agg(json_build_object('Name', datname, 'OID', oid::int8, 'Closed', NOT datallowconn) ORDER BY oid)
		FROM pg_database WHERE NOT datistemplate AND datconnlimit <> -2 AND datname <> current_database()),
	'Slots', (
		SELECT json_agg(json_build_object('Name', slot_name, 'Database', database, 'Active', active, 'Confirmed', confirmed_flush_lsn,
			'Retained', greatest(pg_current_wal_flush_lsn() - restart_lsn, 0)) ORDER BY slot_name)
		FROM pg_replication_slots WHERE plugin = 'pgoutput' AND slot_name ~ $1))`

// Databases lists the others on the server, and connects to none of them.
func (s *Source) Databases(ctx context.Context) (*Listing, error) {
	var found Listing
	var host *net.TCPAddr
	err := s.call(ctx, "listing the databases", func(ctx context.Context, conn *pgxpool.Conn) (err error) {
		var started string
		if err = conn.QueryRow(ctx, listingSQL, fmt.Sprintf("%s[0-9a-f]{%d}$", s.slotTag(), nameDigits)).Scan(&started, &found); err != nil {
			return err
		}
		found.Origin.Slot = s.slot
		host, _ = conn.Conn().PgConn().Conn().RemoteAddr().(*net.TCPAddr)
		found.Origin.SystemID, err = s.systemID(ctx, conn, started)
		return err
	})
	if s.databases.listedAt.Store(host); err != nil {
		return nil, err
	}
	return &found, nil
}

// systemID asks once for each start of a server.
func (s *Source) systemID(ctx context.Context, conn *pgxpool.Conn, started string) (id string, err error) {
	d := &s.databases
	d.mutex.Lock()
	id, known := d.systemID, d.started == started
	d.mutex.Unlock()
	if known {
		return id, nil
	}
	// A walsender prints it without a sign.
	var number int64
	err = conn.QueryRow(ctx, "SELECT system_identifier FROM pg_control_system()").Scan(&number)
	id = fmt.Sprint(uint64(number))
	if serverError(err).Code == insufficientPrivilege {
		id, err = s.identify(ctx)
	}
	if err == nil {
		d.mutex.Lock()
		d.systemID, d.started = id, started
		d.mutex.Unlock()
	}
	return id, err
}

func (s *Source) identify(ctx context.Context) (systemID string, err error) {
	conn, err := s.connectWalsender(ctx, pinned["application_name"])
	if err != nil {
		return "", err
	}
	defer hangUp(conn)
	system, err := pglogrepl.IdentifySystem(ctx, conn)
	return system.SystemID, err
}

// outside gives a way to a database's slot that needs no session in that database,
// which may be renamed, closed or about to be dropped.
func (s *Source) outside(slot string) *Source {
	return &Source{name: s.name, slot: slot, primary: s.primary, control: s.control, anyDatabase: true}
}

// EvictFrom is Evict for the slot of another database.
func (s *Source) EvictFrom(ctx context.Context, slot string, owner Owner) error {
	return s.outside(slot).Evict(ctx, owner)
}

// DropSlotOf is DropSlot for the slot of another database.
func (s *Source) DropSlotOf(ctx context.Context, slot string) error {
	return s.outside(slot).DropSlot(ctx)
}
