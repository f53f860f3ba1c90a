package model

import (
	"reflect"
	"strconv"
)

// Format is a version of all that members store and send each other.
type Format int

// FirstFormat is that of the first release, and of a store that holds nothing.
const FirstFormat Format = 1

// InFormat gives a copy of value without what a format lacks. A field that a later
// format added says so with a tag, such as `format:"2"`, and is left out of JSON when
// it is zero.
func InFormat[T any](format Format, value T) T {
	d := downgrade{format: format, copies: map[any]reflect.Value{}}
	d.copy(reflect.ValueOf(&value).Elem())
	return value
}

type downgrade struct {
	format Format
	// copies keeps pointers equal that were equal.
	copies map[any]reflect.Value
}

// copy gives v its own copy of all that it refers to.
func (d downgrade) copy(v reflect.Value) {
	if v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			field := v.Type().Field(i)
			if since, _ := strconv.Atoi(field.Tag.Get("format")); Format(since) > d.format {
				v.Field(i).SetZero()
			} else if field.IsExported() {
				d.copy(v.Field(i))
			}
		}
	case reflect.Pointer:
		original := v.Interface()
		if _, copied := d.copies[original]; !copied {
			own := reflect.New(v.Type().Elem())
			d.copies[original] = own
			own.Elem().Set(v.Elem())
			d.copy(own.Elem())
		}
		v.Set(d.copies[original])
	case reflect.Interface:
		v.Set(d.copyOf(v.Elem()))
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return
		}
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			d.copy(v.Index(i))
		}
	case reflect.Map:
		own := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			own.SetMapIndex(key, d.copyOf(value))
		}
		v.Set(own)
	}
}

func (d downgrade) copyOf(v reflect.Value) reflect.Value {
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	d.copy(own)
	return own
}
